// One level of a breadth-first search. Racing threads all write the same value.

KERNEL expand(const int* edges, int* levels, int* grew, int vertices, int degree, int level) {
    size_t vertex = thread_index();
    if (vertex >= vertices || levels[vertex] != level) return;
    bool reached_new = false;
    for (int edge = 0; edge < degree; edge++) {
        int neighbour = edges[vertex * degree + edge];
        if (levels[neighbour] < 0) {
            levels[neighbour] = level + 1;
            reached_new = true;
        }
    }
    if (reached_new) *grew = 1;
}

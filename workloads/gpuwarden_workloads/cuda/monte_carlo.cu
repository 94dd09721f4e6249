// One Heston path a thread, and the payoff of an at-the-money call on its average.

KERNEL simulate(float* payoffs, int paths, int dates, unsigned seed) {
    size_t path = thread_index();
    if (path >= paths) return;
    unsigned state = scramble(seed ^ scramble(path));
    float interval = 1.0f / dates, log_price = 0, variance = 0.04f, total = 0;
    for (int date = 0; date < dates; date++) {
        float radius = sqrtf(-2 * logf(uniform(state))), angle = 6.2831853f * uniform(state);
        float price_shock = radius * cosf(angle);
        float variance_shock = -0.6f * price_shock + 0.8f * radius * sinf(angle);
        float spread = sqrtf(variance * interval);
        log_price += (0.02f - 0.5f * variance) * interval + spread * price_shock;
        variance += 1.5f * (0.04f - variance) * interval + 0.3f * spread * variance_shock;
        variance = fmaxf(variance, 0.0f);
        total += expf(log_price);
    }
    payoffs[path] = fmaxf(total / dates - 1, 0.0f);
}

#!/bin/sh
# A stand-in for the workload server. The file broken-NAME among the switches fails that workload.
echo '{"event": "ready", "versions": {"python": "3.99"}}'
while read -r line; do
    case "$line" in
    *'"command":"start"'*)
        echo "$CUDA_VISIBLE_DEVICES" >>"$FAKE_GPU_SWITCHES/started"
        name=${line#*'"name":"'}
        if [ -e "$FAKE_GPU_SWITCHES/broken-${name%%'"'*}" ]; then
            printf '%s\n' '{"event": "failed", "error": "Traceback:\n  line 1\nMemoryError: no room"}'
        else
            echo '{"event": "steady"}'
        fi
        ;;
    *'"command":"stop"'*)
        echo '{"event": "done", "truth": {"layers": 12},' \
            '"phases": [{"name": "forward", "start_ns": 5, "end_ns": 8}]}'
        ;;
    esac
done

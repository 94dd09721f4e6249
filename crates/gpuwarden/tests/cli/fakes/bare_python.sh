#!/bin/sh
# The real Python without its installed packages, so that it never imports PyTorch.
exec python3 -S "$@"

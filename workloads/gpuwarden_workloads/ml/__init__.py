"""Machine-learning workloads: parametrised models around one shared loop."""

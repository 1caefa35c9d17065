"""NVIDIA GPUs. All but `collector` runs in a child process, which alone opens the driver."""

"""Training a task on a pretrained denoiser."""

"""Panels that generate: text from a language model, and samples from a VAE or a GAN."""

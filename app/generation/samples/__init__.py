"""The samples of a VAE or a GAN."""

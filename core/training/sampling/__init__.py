"""Takes the generator out of a VAE or a GAN, and draws samples from it."""

"""Hamiltonian Monte Carlo for latent Gaussian models of counts over units and times."""

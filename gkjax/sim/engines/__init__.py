"""The engines that step simulations, and the registry that lists them."""

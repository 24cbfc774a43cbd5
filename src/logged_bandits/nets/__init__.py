"""The one JAX training loop, and the blocks and losses that run on it."""

from logged_bandits.base.libraries import required

_CURE = "There is no JAX for Intel Macs. Install it if you can, or choose a method that trains no network."

required("jax", needed_by="This method", cure=_CURE)
required("optax", needed_by="This method", cure=_CURE)

# What decides.

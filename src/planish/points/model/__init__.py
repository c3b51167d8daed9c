"""The equivariant graph network, its inputs and its outputs."""

"""Proximal Newton for any smooth loss: the loop, and its variants."""

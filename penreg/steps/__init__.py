"""The choices that a fit makes from its data, one kind to a file. Each is a `Step` that a `Spec` can replay."""

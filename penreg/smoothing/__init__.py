"""Terms with a penalty of their own: REML for its strength, their degrees of freedom, and their tests."""

"""Penalties. A new one is a file here and a line in `PENALTIES`."""

from penreg.penalties.base import Penalty
from penreg.penalties.concave import Mcp, Scad
from penreg.penalties.elastic_net import ElasticNet
from penreg.penalties.firth import Firth
from penreg.penalties.group import GroupLasso
from penreg.penalties.none import NoPenalty
from penreg.penalties.sparse_group import SparseGroupLasso

# By the name that users type and model files hold.
PENALTIES: dict[str, type[Penalty]] = {
    "ridge": ElasticNet,
    "lasso": ElasticNet,
    "elasticnet": ElasticNet,
    "group": GroupLasso,
    "sparsegroup": SparseGroupLasso,
    "mcp": Mcp,
    "scad": Scad,
    "none": NoPenalty,
    "firth": Firth,
}

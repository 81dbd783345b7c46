"""The modules that stored pickles name, which have since moved."""

import sys

from gpured._api import array
from gpured._base import layout
from gpured._eval import terms
from gpured._ir import graph
from gpured._memory import chunked

for module in (array, layout, terms, graph, chunked):
    sys.modules["gpured._" + module.__name__.rpartition(".")[2]] = module

"""E57 (ASTM E2807), through libE57Format.

A file is a tree of typed nodes, stored as XML, with binary sections for the points and images.
Huber, "The ASTM E57 file format for 3D imaging data exchange" (2011), gives an overview.
"""

from planish.core.errors import require

require("pye57", None, "E57")

# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["cgal", "numpy"]
# ///
"""CGAL's jet smoothing of a .npy file in place, on k neighbours. Prints its CPU-seconds.

CGAL's bindings have no wheel past Python 3.12, so uv runs this in an environment of its own.
"""

import sys
import time

import numpy as np
from CGAL.CGAL_Kernel import Point_3
from CGAL.CGAL_Point_set_3 import Point_set_3
from CGAL.CGAL_Point_set_processing_3 import jet_smooth_point_set

path, k, cloud = sys.argv[1], int(sys.argv[2]), Point_set_3()
for row in np.load(path).tolist():
    cloud.insert(Point_3(*row))
start = time.process_time()
jet_smooth_point_set(cloud, k)
print(time.process_time() - start)
np.save(path, [(p.x(), p.y(), p.z()) for p in cloud.points()])

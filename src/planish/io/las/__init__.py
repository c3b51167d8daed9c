"""LAS 1.0 to 1.4, by the ASPRS "LAS Specification 1.4 - R15", and its compressed form LAZ.

laspy and lazrs handle the points. The header and the variable length records (VLRs) are kept as
bytes. For LAZ, see Isenburg, "LASzip: Lossless Compression of Lidar Data" (2013).
"""

"""The exact engine whose cost per example does not depend on N.

Gaussian inputs have no preferred direction, so the weights can be held in the moving basis of
`triangle`. An example is then D = K + M normals and one length, for its part in the other
N − D dimensions. Each lane is one replica.
"""

"""Work on files that already exist. Only the calling thread ever calls HDF5.

Imports go one way: advise, tree and compare -> repack -> runtime -> file. verify and export need only the last two.
"""

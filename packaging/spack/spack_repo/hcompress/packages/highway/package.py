from spack.package import version
from spack_repo.builtin.packages.highway.package import Highway as BuiltinHighway


class Highway(BuiltinHighway):
    """Spack's own Highway, with the release that hcompress needs."""

    git = "https://github.com/google/highway.git"

    version("1.3.0", tag="1.3.0")

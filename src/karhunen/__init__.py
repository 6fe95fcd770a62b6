"""Principal component analysis that is fast and never silently wrong."""

import lazy_loader

__version__ = "0.1.0"

# The stub beside this file lists the public names. Each is loaded on first use, as scikit-learn and
# pandas take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

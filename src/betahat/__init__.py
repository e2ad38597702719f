"""The linear methods of The Elements of Statistical Learning: fitted, tuned and compared.

The public names are listed in `__init__.pyi`. Each is imported when first used, so that `import betahat`
loads no numerical library.
"""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

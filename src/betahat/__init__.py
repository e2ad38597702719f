"""The linear methods of The Elements of Statistical Learning: fitted, tuned and compared.

Each public name is imported when first used, so that `import betahat` loads no numerical library.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

"""The compiled extension. Each stub beside this one describes the binding file of its name."""

from strewn._native.arena import *
from strewn._native.attention import *
from strewn._native.boxes import *
from strewn._native.command import *
from strewn._native.conv import *
from strewn._native.coords import *
from strewn._native.crops import *
from strewn._native.gemm import *
from strewn._native.io import *
from strewn._native.model import *
from strewn._native.norm import *
from strewn._native.picture import *
from strewn._native.points import *
from strewn._native.quantize import *
from strewn._native.segment import *
from strewn._native.sphere import *
from strewn._native.strided import *
from strewn._native.survey import *
from strewn._native.terrain import *
from strewn._native.threads import *

__version__: str

def instruction_set() -> str: ...
def multiply_add_loop() -> int: ...

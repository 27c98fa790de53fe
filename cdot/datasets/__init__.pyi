from .rotation import rotate_images as rotate_images
from .rotation import rotate_points as rotate_points
from .stream import Domain as Domain
from .stream import Stream as Stream
from .stream import from_batches as from_batches
from .toys import digits as digits
from .toys import moons as moons

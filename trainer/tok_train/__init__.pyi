from .api.adapting import embed as embed
from .api.adapting import prune as prune
from .api.editing import export as export
from .api.editing import import_tokenizer as import_tokenizer
from .api.editing import rename as rename
from .api.editing import reserve as reserve
from .api.evaluation import audit as audit
from .api.evaluation import evaluate as evaluate
from .api.inspection import diff as diff
from .api.inspection import verify as verify
from .api.rebuilding import rebuild as rebuild
from .api.recipes import recipe_from as recipe_from
from .api.sweeping import sweep as sweep
from .api.training import check as check
from .api.training import count as count
from .api.training import train as train
from .recipe.schema import Recipe as Recipe
from .runtime.errors import RecipeError as RecipeError
from .runtime.errors import TokTrainError as TokTrainError
from .training.results import Result as Result

__version__: str

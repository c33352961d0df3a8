from .editing.embedding.embed import embed as embed
from .editing.export import export as export
from .editing.importing import import_tokenizer as import_tokenizer
from .editing.prune import prune as prune
from .editing.rename import rename as rename
from .editing.reserve import reserve as reserve
from .evaluation.diff import diff as diff
from .evaluation.run import audit as audit
from .evaluation.run import evaluate as evaluate
from .planning.starter import recipe_from as recipe_from
from .rebuilding.replay import rebuild as rebuild
from .recipe.schema import Recipe as Recipe
from .runtime.errors import RecipeError as RecipeError
from .runtime.errors import TokTrainError as TokTrainError
from .sweeping.sweep import sweep as sweep
from .training.checking import check as check
from .training.results import Result as Result
from .training.run import count as count
from .training.run import train as train
from .verification.checks import verify as verify

__version__: str

"""What the results of all commands have in common."""

import json
import os
from dataclasses import asdict, dataclass, field

from tok_train.runtime.json_files import Json


@dataclass(kw_only=True)
class CommandResult:
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> Json:
        """Plain JSON values: what `--json` prints."""
        public = {key: value for key, value in asdict(self).items() if not key.startswith("_")}
        return dict(json.loads(json.dumps(public, default=os.fspath)))

"""The names in a run's folder. The panel and the relay use them too, without torch."""

RUN_FILE = "run.json"
CHECKPOINT_FILE = "checkpoint.safetensors"
LOG_FILE = "log.csv"
CACHE_FOLDER = "cache"
VALIDATION_FOLDER = "validation"
CURVES_FILE = "curves.png"
PAIRS_FILE = "pairs-checked.csv"
START_FOLDER = ".start"  # a copy of the model that a run of the panel starts from

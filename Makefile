PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-slow lint regression references results truth few-shot judges confidence results-page

demo: .venv/installed
	$(BIN)/cbmbench demo

# Two processes with a thread each finish sooner than one with two.
PYTEST := OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The real shard runs only where its rows are.
DATA_DIR ?= ../shared/data
SHARDS := results/regression/demo $(if $(wildcard $(DATA_DIR)/sst2),results/regression/real)

regression: .venv/installed-dev
	@test -d $(DATA_DIR)/sst2 || echo "Skipping the real shard: $(DATA_DIR) has no rows."
	set -e; export CBMBENCH_CACHE_DIR="$$(mktemp -d)"; trap 'rm -r "$$CBMBENCH_CACHE_DIR"' EXIT; \
	for shard in $(SHARDS); do \
	  $(BIN)/cbmbench cache import $$shard; \
	  $(BIN)/cbmbench run $$shard.yaml --data-dir $(DATA_DIR) --replay --out "$$CBMBENCH_CACHE_DIR/$$shard"; \
	  $(BIN)/cbmbench check "$$CBMBENCH_CACHE_DIR/$$shard" --against $$shard; \
	done

references: .venv/installed-dev
	set -e; for shard in $(SHARDS); do \
	  if test -f $$shard/answers.jsonl; then $(BIN)/cbmbench cache import $$shard; fi; \
	  rm -rf $$shard; \
	  $(BIN)/cbmbench run $$shard.yaml --data-dir $(DATA_DIR) --out $$shard; \
	  $(BIN)/cbmbench cache export $$shard; \
	done

# A stored run is kept as its bundle alone. The references stay plain, so that a change to them shows in a diff.
PACK = $(BIN)/cbmbench pack $(1) && rm -rf $(1)/cells $(1)/*.jsonl $(1)/sources.json $(1)/.lock

TABLES ?= $(basename $(notdir $(wildcard results/papers/*.md)))
REPRODUCE = $(BIN)/cbmbench reproduce $$table --scale cpu --data-dir $(DATA_DIR) --out results/papers

results: .venv/installed-dev
	$(BIN)/cbmbench cache import results/papers
	set -e; for table in $(TABLES); do $(REPRODUCE) $(TRIM); done
	$(BIN)/python -m tools.shrink_results papers
	$(call PACK,results/papers)
	$(MAKE) results-page

# Carries on the stored run of the experiment files whose names start with its folder's.
define STORED_RUN
	$(BIN)/cbmbench cache import $(1)
	set -e; for file in $(1)*.yaml; do $(BIN)/cbmbench run $$file --data-dir $(DATA_DIR); done
	$(call PACK,$(1))
endef

truth: .venv/installed-dev
	$(call STORED_RUN,results/truth/own)

few-shot: .venv/installed-dev
	$(call STORED_RUN,results/few-shot/shots)
	$(call STORED_RUN,results/few-shot/labels)

JUDGE_MODELS := MoritzLaurer/deberta-v3-base-zeroshot-v2.0 google/flan-t5-large facebook/bart-large-mnli \
  google/flan-t5-base cross-encoder/nli-deberta-v3-base cross-encoder/nli-MiniLM2-L6-H768
JUDGES = $(BIN)/cbmbench judges --data-dir $(DATA_DIR) --format json $(addprefix --judge local:,$(1))
WORDINGS = -d $(1) $(addprefix -d ,$(wildcard results/truth/wordings/$(1)-*.yaml))

judges: .venv/installed-dev
	$(call JUDGES,$(JUDGE_MODELS)) $(call WORDINGS,cebab) --concept-sample 150 > results/truth/judges/cebab.json
	$(call JUDGES,$(JUDGE_MODELS)) $(call WORDINGS,intents) --concept-sample 48 > results/truth/judges/intents.json
	$(call JUDGES,$(wordlist 1,2,$(JUDGE_MODELS))) --precision fp32 -d goemotions --concept-sample 30 \
	  > results/truth/judges/goemotions.json
	$(call JUDGES,$(wordlist 1,2,$(JUDGE_MODELS))) --precision fp32 -d results/truth/movies-broad.yaml \
	  --concept-sample 24 > results/truth/judges/movies-broad.json
	$(BIN)/python -m tools.check_trial $(DATA_DIR) test > results/truth/check/test.csv

confidence: .venv/installed-dev
	$(BIN)/python -m tools.confidence_trial $(DATA_DIR) test

results-page: .venv/installed-dev
	set -e; for table in $(TABLES); do $(REPRODUCE) --stored > /dev/null; done
	$(BIN)/python -m tools.results_page
	$(BIN)/python -m tools.shrink_results shipped

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@

# The PyTorch build, as arguments to pip install. The README lists the choices.
TORCH ?= torch==2.13.0
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs wheel lowest gpu test-tools

install: .venv/installed

demo: install
	$(BIN)/ugac-med demo demo

test: .venv/installed-dev test-tools
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

wheel: .venv/installed-dev
	.ci/wheel $(TORCH)

lowest: .venv/installed-dev test-tools
	.ci/lowest $(TORCH)

gpu: .venv/installed-dev
	@.ci/gpu

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# A DICOM validator, a DICOM renderer and three browsers. Without them, the tests that need them are skipped and say so.
# Debian has no driver for Firefox, so that comes from conda-forge.
test-tools: .venv/installed-dev
	@command -v dciodvfy >/dev/null && command -v dcm2pnm >/dev/null && command -v chromedriver >/dev/null \
	&& { command -v firefox-esr || command -v firefox; } >/dev/null && command -v WebKitWebDriver >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq \
	     && apt-get install -qq -y dicom3tools dcmtk chromium chromium-driver firefox-esr \
	        webkit2gtk-driver xvfb >/dev/null; } \
	|| echo "To run every test, install dicom3tools, dcmtk, chromium, chromium-driver, firefox-esr, webkit2gtk-driver and xvfb."
	@command -v geckodriver >/dev/null || [ -x .venv/geckodriver/bin/geckodriver ] \
	|| { conda=$$(command -v micromamba || command -v conda) \
	     && "$$conda" create -q -y -p "$(CURDIR)/.venv/geckodriver" --override-channels -c conda-forge geckodriver; } \
	|| echo "To run the tests in Firefox, install geckodriver, or micromamba so that this can."

# ugac-med with its trained model. docs/index.md shows how to run it.
FROM python:3.11-slim-bookworm

# The PyTorch build, as arguments to pip install.
ARG TORCH="torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu"
RUN pip install --no-cache-dir $TORCH

COPY . /usr/src/ugac-med
RUN pip install --no-cache-dir /usr/src/ugac-med && ugac-med --help

# It runs as any user, who may have no name and no home. Apptainer would let in the packages of theirs.
ENV USER=ugac-med MPLCONFIGDIR=/tmp/matplotlib PYTHONNOUSERSITE=1
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["ugac-med"]
CMD ["--help"]

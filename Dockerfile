FROM python:3.12-slim

# PyTorch's build: cpu, pypi (CUDA 13), or another CUDA version such as cu126.
ARG TORCH=cpu

# Spaces run every image as uid 1000.
RUN useradd --create-home --uid 1000 app
USER 1000
ENV HOME=/home/app \
    PATH=/home/app/venv/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    UV_NO_CACHE=1 \
    PYTHONUNBUFFERED=1 \
    TORCH_DISABLE_NATIVE_JIT=1 \
    ASPECTLENS_HOME=/home/app/data \
    GRADIO_SERVER_NAME=0.0.0.0

RUN python -m venv "$HOME/venv" && mkdir -p "$ASPECTLENS_HOME" "$HOME/source/deploy"
WORKDIR /home/app/source

COPY --chown=1000:1000 requirements.txt requirements.lock ./
COPY --chown=1000:1000 deploy/install-requirements deploy/fetch-spacy-model deploy/
RUN sh deploy/install-requirements python "$TORCH" --requirement requirements.txt \
    && sh deploy/fetch-spacy-model python

COPY --chown=1000:1000 . .
# The backbones and the int8 exports go into the image, so that it starts offline.
RUN pip install --no-deps --editable . && aspectlens prepare --all

VOLUME /home/app/data
EXPOSE 7860
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:7860/health')"]
CMD ["python", "app.py"]

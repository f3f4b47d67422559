# `spacekit serve`, for a bundle that is mounted at /space.zip. See docs/deploying.md.
FROM python:3.11-slim
ARG EXTRAS=server,postgres,chat

COPY pyproject.toml README.md requirements-dev.txt /source/
COPY spacekit /source/spacekit
RUN pip install --no-cache-dir --constraint /source/requirements-dev.txt "/source[$EXTRAS]" \
    && rm -r /source \
    && useradd --system spacekit

# The embedding model is in the image, so that a container needs no network for it.
ENV HF_HOME=/opt/huggingface
RUN python -c "from spacekit.search.onnx import OnnxEmbedder; OnnxEmbedder().embed(['Ready?'])" \
    && chmod -R a+rX "$HF_HOME"

USER spacekit
ENV SPACEKIT_SPACE=/space.zip
EXPOSE 8766
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8766/healthz')"]
ENTRYPOINT ["spacekit", "serve", "--host", "0.0.0.0"]

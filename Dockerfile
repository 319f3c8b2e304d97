# The router, its encoder and the demo's experts. It needs no network, no root and no writable folder but /tmp.
FROM python:3.11-slim AS build
ENV PATH=/app/venv/bin:/tools/bin:$PATH UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /source

COPY constraints.txt pyproject.toml ./
RUN python -m venv --without-pip /app/venv \
 && python -m venv /tools \
 && pip install --quiet --no-cache-dir --constraint constraints.txt uv \
 && uv pip install --quiet --python /app/venv --constraint constraints.txt --requirement pyproject.toml

RUN hf download Xenova/all-MiniLM-L6-v2 tokenizer.json onnx/model_quantized.onnx \
      --revision 751bff37182d3f1213fa05d7196b954e230abad9 --local-dir /app/encoder \
 && rm -r /app/encoder/.cache

COPY README.md LICENSE ./
COPY expert_sdk expert_sdk
COPY router_service router_service
COPY examples /app/examples
RUN uv pip install --quiet --python /app/venv --no-deps . && chmod -R a+rX /app

FROM python:3.11-slim
COPY --from=build /app /app
ENV PATH=/app/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 EXPERT_ROUTER_ENCODER=/app/encoder
WORKDIR /tmp
USER 10001:10001
ENTRYPOINT ["expert-router"]
CMD ["serve"]

# onnxruntime has no build for Python 3.15.
FROM python:3.14-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
ENV SERVE_ADDRESS=0.0.0.0

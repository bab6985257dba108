# PyTorch's wheels bring CUDA with them.
FROM python:3.15-slim
WORKDIR /trainer
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY steps steps
# Vertex AI mounts its GPU driver here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PYTHONUNBUFFERED=1

# Two tasks that run in order. --env NAME=VALUE overrides any of their envs.
name: gpt2
---
name: tokenize

resources:
  cpus: 2+
  image_id: docker:python:3.15

envs:
  BUCKET: null # required; cogway.yaml gives one
  DATASET: default # the shards' folder in the bucket
  TEXTS: "" # Parquet or JSON-lines files; by default, Python's standard library
  TOKENIZER: "" # one from Hugging Face; by default one is trained, of VOCABULARY tokens
  VOCABULARY: 1024
  SHARDS: 4
  SHARD_TOKENS: 250000

workdir: ./code

file_mounts:
  /bucket:
    name: $BUCKET
    mode: MOUNT

setup: pip install -q -r requirements.txt

run: |
  python shard.py --out "/bucket/tokens/$DATASET" --texts "$TEXTS" --tokenizer "$TOKENIZER" \
    --vocabulary "$VOCABULARY" --shards "$SHARDS" --shard-tokens "$SHARD_TOKENS"
---
name: train

num_nodes: 2

resources:
  accelerators: L4:1
  use_spot: true
  image_id: docker:python:3.15 # PyTorch's wheels bring CUDA with them

envs:
  BUCKET: null
  DATASET: default
  RUN_NAME: "" # the checkpoints' folder; by default the task's id, which a recovery keeps
  MODEL: "" # one from Hugging Face to start from; by default a new one, of the size below
  LAYERS: 2
  WIDTH: 128
  CONTEXT: 64
  BATCH: 8 # for each rank
  STEPS: 600
  LEARNING_RATE: "0.003"
  CHECKPOINT_EVERY: 100

workdir: ./code

file_mounts:
  /bucket:
    name: $BUCKET
    mode: MOUNT

setup: pip install -q -r requirements.txt

run: |
  # The port is the job's own, so that two jobs can share a machine.
  python -m torch.distributed.run \
    --nnodes "$SKYPILOT_NUM_NODES" --node-rank "$SKYPILOT_NODE_RANK" \
    --nproc-per-node $((SKYPILOT_NUM_GPUS_PER_NODE > 0 ? SKYPILOT_NUM_GPUS_PER_NODE : 1)) \
    --master-addr "$(head -n 1 <<<"$SKYPILOT_NODE_IPS")" \
    --master-port $((20000 + ${SKYPILOT_MANAGED_JOB_ID:-0} % 10000)) \
    train.py --tokens "/bucket/tokens/$DATASET" --out "/bucket/runs/${RUN_NAME:-$SKYPILOT_TASK_ID}" \
    --model "$MODEL" --layers "$LAYERS" --width "$WIDTH" --context "$CONTEXT" --batch "$BATCH" \
    --steps "$STEPS" --learning-rate "$LEARNING_RATE" --checkpoint-every "$CHECKPOINT_EVERY"

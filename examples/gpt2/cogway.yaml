# What stands for the cloud on this machine.
images:
  python:3.15: host:./code
requirements: code/requirements.txt
env:
  BUCKET: my-gpt2-bucket
  OMP_NUM_THREADS: 1 # the default model is too small to gain from more
buckets:
  s3://my-gpt2-bucket: ./bucket
fit: true # take the GPUs that there are, or none

extends: [ease, slist]
epochs: 1
train_batch_size: 65536

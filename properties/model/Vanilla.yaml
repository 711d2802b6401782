extends: [recipe, ease]
loss: bpr

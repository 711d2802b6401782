extends: [recipe, ease]

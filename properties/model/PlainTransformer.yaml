extends: [transformer, ease, slist]

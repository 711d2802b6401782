ease_user_exponent: {uniform: [0, 0.5]}

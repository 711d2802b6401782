threshold: {rating: 5}
user_inter_num_interval: '[10,inf)'
item_inter_num_interval: '[10,inf)'

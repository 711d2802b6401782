threshold: {rating: 5}
user_inter_num_interval: '[10,inf)'
item_inter_num_interval: '[10,inf)'
# About the size of the DICE and DTDN papers' sample. It is not their sample, whose rule is not published.
user_sample: 32450

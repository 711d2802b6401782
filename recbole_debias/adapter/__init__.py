"""All that attaches to, repairs or stands in for RecBole and Recbole-Debias. Importing it loads nothing."""

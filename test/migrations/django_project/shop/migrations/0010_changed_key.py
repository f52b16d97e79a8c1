from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0009_other_choices"),)
    operations = (
        migrations.RemoveField("Product", "id"),
        migrations.AlterField("Product", "sku", models.CharField(max_length=20, primary_key=True)),
    )

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = (("shop", "0004_wider_types"),)
    operations = (
        migrations.AlterField("Customer", "phone", models.IntegerField(null=True)),
        migrations.AlterField("Order", "placed", models.DateTimeField()),
    )

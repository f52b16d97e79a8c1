from django.db import migrations


class Migration(migrations.Migration):
    dependencies = (("shop", "0010_changed_key"),)
    operations = (
        migrations.RemoveField("Order", "coupon"),
        migrations.DeleteModel("Coupon"),
    )
